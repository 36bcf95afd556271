"""A derivation as a Markdown or LaTeX document. Both write their formulas in TeX."""

import ast
import re
import unicodedata
from collections.abc import Callable

from ..check.names import printable
from .derivation import Derivation
from .markup import EQUALS, MATH, TAG, needs_brackets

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
LONGEST_NAME = 40  # characters; a line cannot break within a name

# How to print characters that TeX would read as markup or lacks, in LaTeX, MathJax and KaTeX alike.
_SIGNS = {x: f"\\{x}" for x in "#$%&_"} | {"^": r"\hat{\ }", "`": r"\grave{\ }", "~": r"\sim"}
_SIGNS |= {"\\": r"\backslash", "{": r"\lbrace", "}": r"\rbrace", "<": r"\lt", ">": r"\gt"}
_SIGNS |= {"[": r"\lbrack", "]": r"\rbrack", "|": r"\vert", "*": r"\ast", "−": "-", "ŷ": r"\hat y"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK += " phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega partial nabla"
_SIGNS |= {x: f"\\{name}" for x, name in zip("αβγδεζηθικλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ∂∇", _GREEK.split())}
_SIGNS |= {x: f"_{n}" for n, x in enumerate("₀₁₂₃₄₅₆₇₈₉")}

COMPARISON, SUM, PRODUCT, FRACTION, POWER, ATOM = range(6)
_OPERATORS: dict[type, tuple[str, int]] = {ast.Add: ("+", SUM), ast.Sub: ("-", SUM)}
_OPERATORS |= {ast.Mult: (r"\cdot", PRODUCT), ast.MatMult: ("~", PRODUCT)}
_RELATIONS = {ast.Lt: r"\lt", ast.LtE: r"\le", ast.Gt: r"\gt", ast.GtE: r"\ge", ast.NotEq: r"\ne"}


def markdown(derivation: Derivation, picture: str) -> str:
    def prose(text: str) -> str:
        return re.sub(r"[][\\`*_{}<>&#$|~@]", lambda found: f"&#{ord(found[0])};", text)

    body = _body(derivation, prose, ["\n## %s", "\n%s", "\n- %s", "  - %s"])
    return (f"![The graph]({picture})\n{body}" if picture else body).lstrip()


def latex(derivation: Derivation, picture: str) -> str:
    def prose(text: str) -> str:
        return "".join(f"${{{_SIGNS[x]}}}$" if x in _SIGNS else x for x in text)

    forms = [r"\section*{%s}", "%s", r"{\leftskip=2em %s\par}", r"{\leftskip=4em\small %s\par}"]
    body = _body(derivation, prose, [f"\n{form}" for form in forms])
    rare = "".join(f"\\fallback{{{x}}}{{{ord(x):04X}}}\n" for x in sorted(set(body)) if x > "~")
    document = [r"\begin{document}\raggedright", picture and _PICTURE % picture, body]
    return _PREAMBLE + rare + "\n".join([*document, r"\end{document}"])


def _body(derivation: Derivation, prose: Callable[[str], str], forms: list[str]) -> str:
    """The lines, each in the one of the `forms` for its depth. `prose` escapes their words."""
    tex, lines = _TeX(derivation.labels), []
    for depth, line in derivation.outline():
        parts = enumerate(line.split(MATH))
        written = (f"$\\displaystyle {tex.equation(x)}$" if i % 2 else prose(x) for i, x in parts)
        lines.append(forms[depth] % "".join(written))
    return "\n".join(lines)


def _text(text: str) -> str:
    """`text` within a formula, so that none of it is read as markup."""
    parts = re.split(f"([{re.escape(''.join(_SIGNS))}])", unicodedata.normalize("NFC", text))
    return "".join(f"{{{_SIGNS[x]}}}" if x in _SIGNS else rf"\text{{{x}}}" for x in parts if x)


def _number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return _text(text) if text.isalpha() else text


class _TeX:
    """Formulas are Python, so Python's own parser finds their structure.

    For the parser's sake, each name, number and derivative is first swapped for a variable: _term0.
    """

    def __init__(self, labels: set[str]) -> None:
        self.labels = labels
        self.terms: list[tuple[str, int, bool]] = []  # TeX, how it binds, and if it is an array

    def equation(self, code: str) -> str:
        code = TAG.sub(lambda found: self.variable(*self.term(*found.groups())), code)
        code = re.sub(r"d(_term\d+|\(_term\d+\))/d(_term\d+|\(_term\d+\))", self.derivative, code)
        signs = {"=": "=", "+=": r"\mathrel{+}="}
        return " ".join(signs.get(x) or self.side(x) for x in EQUALS.split(code))

    def variable(self, tex: str, binding: int, is_array: bool) -> str:
        self.terms.append((tex, binding, is_array))
        return f"_term{len(self.terms) - 1}"

    def term(self, kind: str, detail: str, text: str) -> tuple[str, int, bool]:
        if kind == "name":
            return self.name(text), COMPARISON if needs_brackets(text) else ATOM, detail != "0"
        if kind == "summary":
            return _text(text), ATOM, True
        if kind == "blank":
            return rf"\underline{{\rule{{0em}}{{{2 * int(detail)}em}}\hspace{{14em}}}}", ATOM, False
        if detail == "0":
            return _number(text), SUM if re.search(r"^-|\de", text) else ATOM, False
        rows = (" & ".join(map(_number, re.findall(r"[^][, ]+", x))) for x in text.splitlines())
        return r"\begin{bmatrix} " + r" \cr ".join(rows) + r" \end{bmatrix}", ATOM, True

    def name(self, label: str) -> str:
        """w12 and w_12 get a subscript, unless the graph has both."""
        found = re.fullmatch(r"([^\W\d_]{1,20})(_?)([0-9]*)", label)
        if not found or found[2] and (not found[3] or found[1] + found[3] in self.labels):
            return _text(printable(label, LONGEST_NAME))
        stem = found[1] if re.fullmatch("[A-Za-z]", found[1]) else _text(found[1])
        return f"{stem}_{{{found[3]}}}" if found[3] else stem

    def derivative(self, found: re.Match[str]) -> str:
        tex = rf"\frac{{\partial {self.verbatim(found[1])}}}{{\partial {self.verbatim(found[2])}}}"
        return self.variable(tex, FRACTION, self.has_array(found[2]))

    def has_array(self, code: str) -> bool:
        return any(self.terms[int(place)][2] for place in re.findall(r"_term(\d+)", code))

    def side(self, code: str) -> str:
        try:
            return self.at_least(ast.parse(code, mode="eval").body)
        except SyntaxError:  # a user's op may have any name, and any options
            return self.verbatim(code)

    def verbatim(self, code: str) -> str:
        parts = enumerate(re.split(r"_term(\d+)", code))
        return "".join(self.terms[int(x)][0] if i % 2 else _text(x) for i, x in parts)

    def at_least(self, node: ast.expr, binding: int = COMPARISON) -> str:
        """The TeX for `node`, in brackets unless it binds at least so tightly."""
        tex, own = self.expression(node)
        return tex if own >= binding else rf"\left({tex}\right)"

    def expression(self, node: ast.expr) -> tuple[str, int]:
        """The TeX for `node`, and how tightly its outermost operator binds."""
        part = self.at_least
        match node:
            case ast.Name(name) if name.startswith("_term"):
                return self.terms[int(name.removeprefix("_term"))][:2]
            case ast.BinOp(a, ast.Div(), b):
                return rf"\frac{{{part(a)}}}{{{part(b)}}}", FRACTION
            case ast.BinOp(a, ast.Pow(), b):
                return f"{{{part(a, ATOM)}}}^{{{part(b)}}}", POWER
            case ast.BinOp(a, operator, b) if type(operator) in _OPERATORS:
                sign, binding = _OPERATORS[type(operator)]
                if sign == r"\cdot" and all(self.has_array(ast.unparse(x)) for x in (a, b)):
                    sign = r"\odot"  # a dot would pass for a matrix product
                is_mixed = binding == PRODUCT and type(getattr(a, "op", 0)) is not type(operator)
                left = part(a, FRACTION if is_mixed else binding)
                return f"{left} {sign} {part(b, binding + 1)}", binding
            case ast.UnaryOp(ast.USub(), a):
                return f"-{part(a, PRODUCT)}", SUM
            case ast.Compare(a, [relation], [b]) if type(relation) in _RELATIONS:
                return f"{part(a, SUM)} {_RELATIONS[type(relation)]} {part(b, SUM)}", COMPARISON
            case ast.Attribute(a, "T"):
                return rf"{{{part(a, ATOM)}}}^\top", POWER
            case ast.Call(ast.Attribute(ast.Name("np"), "sqrt"), [a]):
                return rf"\sqrt{{{part(a)}}}", POWER
            case ast.Call(ast.Attribute(ast.Name("np"), name) | ast.Name(name), given, options):
                return self.call(name, given, options), ATOM
            case ast.Call(ast.Attribute(a, "dot"), [b]):
                return self.expression(ast.BinOp(a, ast.MatMult(), b))
            case ast.Call(ast.Attribute(a, name), given, options) if "_term" in ast.unparse(a):
                return self.call(name, [a, *given], options), ATOM
            case ast.Constant(int() | float() as x):
                return _number(repr(x)), ATOM
            case ast.Subscript(a, index):
                return part(a, ATOM) + self.verbatim(f"[{ast.unparse(index)}]"), ATOM
        is_operation = isinstance(node, (ast.BinOp, ast.Compare))
        return self.verbatim(ast.unparse(node)), COMPARISON if is_operation else ATOM

    def call(self, name: str, given: list[ast.expr], options: list[ast.keyword]) -> str:
        arguments = [self.at_least(x) for x in given]
        arguments += [self.verbatim(ast.unparse(x)) for x in options]
        return rf"{self.verbatim(name)}\left({', '.join(arguments)}\right)"
