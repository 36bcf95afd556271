"""A derivation as a Markdown or LaTeX document. Both write their formulas in TeX."""

import re
import unicodedata

from ..check.names import printable
from .derivation import Derivation
from .formulas import END_OF_POWER, ENTRYWISE, MATH, TAG

_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{lmodern,amsmath,graphicx}
\providecommand{\lt}{<}\providecommand{\gt}{>}
% pdfLaTeX prints a character that it does not know by its number in Unicode.
\newcommand{\fallback}[2]{\ifdefined\DeclareUnicodeCharacter
  \ifcsname u8:\detokenize{#1}\endcsname\else\DeclareUnicodeCharacter{#2}{[U+#2]}\fi\fi}
\pagestyle{empty}\setlength{\parskip}{1.5ex}\setlength{\lineskip}{1ex}\setlength{\lineskiplimit}{1ex}
"""
_PICTURE = r"\includegraphics[width=\linewidth,height=20cm,keepaspectratio]{%s}"

# How to print characters that TeX would read as markup or lacks, in LaTeX, MathJax and KaTeX alike.
_SIGNS = {x: f"\\{x}" for x in "#$%&_"} | {"^": r"\hat{\ }", "`": r"\grave{\ }", "~": r"\sim"}
_SIGNS |= {"\\": r"\backslash", "{": r"\lbrace", "}": r"\rbrace", "<": r"\lt", ">": r"\gt"}
_SIGNS |= {"[": r"\lbrack", "]": r"\rbrack", "|": r"\vert", "*": r"\ast", "−": "-", "ŷ": r"\hat y"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK += " phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega partial nabla"
_SIGNS |= {x: f"\\{name}" for x, name in zip("αβγδεζηθικλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ∂∇", _GREEK.split())}
_SIGNS |= {x: f"_{n}" for n, x in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_SIGNS_IN_WORDS = {ord(x): f"${{{tex}}}$" for x, tex in _SIGNS.items()}

# The TeX for each piece of Python's syntax in a formula. The rest of it is printed as it stands.
_SYNTAX = {" = ": " = ", " += ": r" \mathrel{+}= ", " + ": " + ", " - ": " - ", "-": "-", "np.": ""}
_SYNTAX |= {"(": r"\left(", ")": r"\right)", "**": "^{", END_OF_POWER: "}", ".T": r"^\top{}"}
_SYNTAX |= {" * ": r" \cdot ", ENTRYWISE: r" \odot ", " @ ": r" \mathbin{@} ", " / ": " / "}
_TERM = r"\x02[^\x03]*\x03"  # anything tagged by `formulas.tag`
_SCIENTIFIC = r"\x02numbers 0 [\d.]+e[-+]\d+\x03"
_DIFFERENTIAL = rf"d(?:{_TERM}|\({_TERM}\))"  # dw, or d(a+b)
_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""  # in mode='a(b', the bracket is only text
_PIECES = "|".join([f"{_DIFFERENTIAL}/{_DIFFERENTIAL}", _TERM, _STRING, *map(re.escape, _SYNTAX)])


def markdown(derivation: Derivation, picture: str) -> str:
    body = _body(derivation, ["\n## %s", "\n%s", "\n- %s", "  - %s"])
    return f"![The graph]({picture})\n{body}" if picture else body.lstrip()


def latex(derivation: Derivation, picture: str) -> str:
    forms = [r"\section*{%s}", "%s", r"{\leftskip=2em %s\par}", r"{\leftskip=4em\small %s\par}"]
    body = _body(derivation, [f"\n{form}" for form in forms])
    rare = "".join(f"\\fallback{{{x}}}{{{ord(x):04X}}}\n" for x in sorted(set(body)) if x > "~")
    document = [r"\begin{document}\raggedright", picture and _PICTURE % picture, body]
    return _PREAMBLE + rare + "\n".join([*document, r"\end{document}"])


def _body(derivation: Derivation, forms: list[str]) -> str:
    """The lines, with equations in TeX and words escaped. `forms` has a template per depth."""
    lines = []
    for depth, line in derivation.outline():
        parts = line.split(MATH)  # words and equations alternate
        parts[::2] = [words.translate(_SIGNS_IN_WORDS) for words in parts[::2]]
        parts[1::2] = [rf"$\displaystyle {_tex(x, derivation.labels)}$" for x in parts[1::2]]
        lines.append(forms[depth] % "".join(parts))
    return "\n".join(lines)


def _tex(code: str, labels: set[str]) -> str:
    # 2e-09 is set as a product, so as a divisor or the base of a power it needs brackets.
    code = re.sub(rf"(?<= / ){_SCIENTIFIC}|{_SCIENTIFIC}(?=\*\*)", r"(\g<0>)", code)
    # W @ x is set as `W x`. Beside * or / it keeps its @, as `a * W x` would hide the order.
    syntax = _SYNTAX if "* " in code or " / " in code else _SYNTAX | {" @ ": " ~ "}

    def piece(text: str) -> str:
        if found := re.fullmatch(f"({_DIFFERENTIAL})/({_DIFFERENTIAL})", text):
            top, bottom = (_tex(half.removeprefix("d"), labels) for half in found.groups())
            return rf"\frac{{\partial {top}}}{{\partial {bottom}}}"
        if found := TAG.fullmatch(text):
            return _term(found[1], int(found[2]), found[3], labels)
        return syntax[text] if text in syntax else _text(text)

    return "".join(map(piece, re.split(f"({_PIECES})", code)))


def _term(kind: str, detail: int, text: str, labels: set[str]) -> str:
    if kind == "blank":
        return rf"\underline{{\rule{{0em}}{{{2 * detail}em}}\hspace{{14em}}}}"
    if kind == "numbers" and detail == 0:
        return _number(text)
    if kind == "numbers":
        rows = (" & ".join(map(_number, re.findall(r"[^][, ]+", x))) for x in text.splitlines())
        return r"\begin{bmatrix} " + r" \cr ".join(rows) + r" \end{bmatrix}"
    # w12 and w_12 get a subscript, unless the graph has both.
    found = re.fullmatch(r"([^\W\d_]{1,20})(_?)([0-9]+)", text)
    if found and not (found[2] and found[1] + found[3] in labels):
        return f"{_text(found[1])}_{{{found[3]}}}"
    return _text(printable(text, 40) if kind == "name" else text)  # a line cannot break in a name


def _text(text: str) -> str:
    """`text` within a formula, so that none of it is read as markup."""
    if re.fullmatch("[A-Za-z]|[0-9]+", text):
        return text
    parts = re.split(f"([{re.escape(''.join(_SIGNS))}])", unicodedata.normalize("NFC", text))
    return "".join(f"{{{_SIGNS[x]}}}" if x in _SIGNS else rf"\text{{{x}}}" for x in parts if x)


def _number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return _text(text) if text.isalpha() else text
