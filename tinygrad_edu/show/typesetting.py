"""A derivation as a Markdown or LaTeX document. Both write their formulas in TeX."""

from __future__ import annotations

import ast
import re
import unicodedata
from collections.abc import Callable, Iterator

from .derivation import Step, outline
from .numerals import cells, number
from .terms import MATH, Derivative, Name, Numbers, Summary, Term, Terms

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
_PICTURE = r"% \includegraphics[width=\linewidth,height=14cm,keepaspectratio]{graph.pdf}"

# What would be markup in a label. These spellings serve LaTeX, MathJax and KaTeX alike.
_SIGNS = {x: f"\\{x}" for x in "#$%&_"} | {"^": r"\hat{\ }", "`": r"\grave{\ }", "~": r"\sim"}
_SIGNS |= {"\\": r"\backslash", "{": r"\lbrace", "}": r"\rbrace", "<": r"\lt", ">": r"\gt"}
_SIGNS |= {"[": r"\lbrack", "]": r"\rbrack", "|": r"\vert", "*": r"\ast", "−": "-", "ŷ": r"\hat y"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
_GREEK += " phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega partial nabla"
_SIGNS |= {x: f"\\{name}" for x, name in zip("αβγδεζηθικλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ∂∇", _GREEK.split())}
_SIGNS |= {x: f"_{n}" for n, x in enumerate("₀₁₂₃₄₅₆₇₈₉")}

COMPARISON, SUM, PRODUCT, FRACTION, POWER, ATOM = range(6)
_OPERATORS: dict[type, tuple[str, int]] = {
    ast.Add: ("+", SUM),
    ast.Sub: ("-", SUM),
    ast.Mult: (r"\cdot", PRODUCT),
    ast.MatMult: ("~", PRODUCT),
}
_RELATIONS = {ast.Lt: r"\lt", ast.LtE: r"\le", ast.Gt: r"\gt", ast.GtE: r"\ge", ast.NotEq: r"\ne"}


def markdown(steps: list[Step], terms: Terms) -> str:
    def prose(text: str) -> str:
        return re.sub(r"[][\\`*_{}<>&#$|~@]", lambda found: f"&#{ord(found[0])};", text)

    starts = ["\n## ", "\n", "\n- ", "  - "]
    found = _lines(steps, terms, prose)
    return "\n".join(starts[depth] + line for depth, line in found).lstrip()


def latex(steps: list[Step], terms: Terms) -> str:
    def prose(text: str) -> str:
        return "".join(f"${{{_SIGNS[x]}}}$" if x in _SIGNS else x for x in text)

    forms = [r"\section*{%s}", "%s", r"{\leftskip=2em %s\par}", r"{\leftskip=4em\small %s\par}"]
    body = "\n\n".join(forms[depth] % line for depth, line in _lines(steps, terms, prose))
    rare = "".join(f"\\fallback{{{x}}}{{{ord(x):04X}}}\n" for x in sorted(set(body)) if x > "~")
    document = [r"\begin{document}\raggedright", _PICTURE, body, r"\end{document}"]
    return _PREAMBLE + rare + "\n".join(document)


def _lines(
    steps: list[Step], terms: Terms, prose: Callable[[str], str]
) -> Iterator[tuple[int, str]]:
    tex = _TeX(terms)
    for depth, line in outline(steps):
        parts = [
            f"$\\displaystyle {tex.equation(part)}$" if i % 2 else prose(part)
            for i, part in enumerate(line.split(MATH))
        ]
        yield depth, "".join(parts)


def _text(text: str) -> str:
    """`text` within a formula, where it shall mean nothing."""
    parts = re.split(f"([{re.escape(''.join(_SIGNS))}])", unicodedata.normalize("NFC", text))
    return "".join(f"{{{_SIGNS[x]}}}" if x in _SIGNS else rf"\text{{{x}}}" for x in parts if x)


def _number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return _text(text) if text.isalpha() else text


class _TeX:
    """Formulas are Python, so Python's own parser finds their structure."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.labels = {term.label for term in terms if isinstance(term, Name)}

    def equation(self, code: str) -> str:
        parts = re.split(r" (\+?=) ", re.sub("\0(\\d+)\0", r"_term\1", code))
        signs = {"=": "=", "+=": r"\mathrel{+}="}
        return " ".join(signs.get(x) or self.side(x) for x in parts)

    def side(self, code: str) -> str:
        try:
            return self.at_least(ast.parse(code, mode="eval").body, COMPARISON)
        except SyntaxError:  # a user's op may have any name, and any options
            return self.verbatim(code)

    def verbatim(self, code: str) -> str:
        parts = enumerate(re.split(r"_term(\d+)", code))
        return "".join(self.term(self.terms[int(x)])[0] if i % 2 else _text(x) for i, x in parts)

    def at_least(self, node: ast.expr, binding: int) -> str:
        tex, own = self.expression(node)
        return tex if own >= binding else rf"\left({tex}\right)"

    def expression(self, node: ast.expr) -> tuple[str, int]:
        """The TeX for `node`, and how tightly its outermost operator binds."""
        part = self.at_least
        match node:
            case ast.Name(name) if name.startswith("_term"):
                return self.term(self.terms[int(name.removeprefix("_term"))])
            case ast.BinOp(a, ast.Div(), b):
                return rf"\frac{{{part(a, COMPARISON)}}}{{{part(b, COMPARISON)}}}", FRACTION
            case ast.BinOp(a, ast.Pow(), b):
                return f"{{{part(a, ATOM)}}}^{{{part(b, COMPARISON)}}}", POWER
            case ast.BinOp(a, operator, b) if type(operator) in _OPERATORS:
                sign, binding = _OPERATORS[type(operator)]
                if sign == r"\cdot" and self.has_array(a) and self.has_array(b):
                    sign = r"\odot"  # a dot would pass for a matrix product
                continues = binding == SUM or type(getattr(a, "op", None)) is type(operator)
                left = part(a, binding if continues else FRACTION)
                return f"{left} {sign} {part(b, binding + 1)}", binding
            case ast.UnaryOp(ast.USub(), a):
                return f"-{part(a, PRODUCT)}", SUM
            case ast.Compare(a, [relation], [b]) if type(relation) in _RELATIONS:
                return f"{part(a, SUM)} {_RELATIONS[type(relation)]} {part(b, SUM)}", COMPARISON
            case ast.Attribute(a, "T"):
                return rf"{{{part(a, ATOM)}}}^\top", POWER
            case ast.Call(ast.Attribute(ast.Name("np"), "sqrt"), [a]):
                return rf"\sqrt{{{part(a, COMPARISON)}}}", POWER
            case ast.Call(ast.Attribute(ast.Name("np"), name) | ast.Name(name), given, options):
                return self.call(name, given, options), ATOM
            case ast.Call(ast.Attribute(a, "dot"), [b]):
                return self.expression(ast.BinOp(a, ast.MatMult(), b))
            case ast.Call(ast.Attribute(a, name), given, options) if "_term" in ast.unparse(a):
                return self.call(name, [a, *given], options), ATOM
            case ast.Subscript(a, index):
                return part(a, ATOM) + self.verbatim(f"[{ast.unparse(index)}]"), ATOM
            case ast.Constant(int() | float() as x):
                return _number(repr(x)), ATOM
        is_operation = isinstance(node, (ast.BinOp, ast.Compare))
        return self.verbatim(ast.unparse(node)), COMPARISON if is_operation else ATOM

    def has_array(self, node: ast.expr) -> bool:
        places = re.findall(r"_term(\d+)", ast.unparse(node))
        return any(self.terms[int(place)].ndim for place in places)

    def call(self, name: str, given: list[ast.expr], options: list[ast.keyword]) -> str:
        arguments = [self.at_least(x, COMPARISON) for x in given]
        arguments += [self.verbatim(ast.unparse(x)) for x in options]
        return rf"{self.verbatim(name)}\left({', '.join(arguments)}\right)"

    def term(self, term: Term) -> tuple[str, int]:
        if isinstance(term, Name):
            return self.name(term.label), ATOM if term.operand == term.label else COMPARISON
        if isinstance(term, Derivative):
            of, by = (self.name(x.operand) for x in (term.of, term.by))
            return rf"\frac{{\partial {of}}}{{\partial {by}}}", FRACTION
        if isinstance(term, Summary):
            return _text(term.text), ATOM
        if not isinstance(term, Numbers):
            return r"\underline{\hspace{14em}}", ATOM
        x, digits = term
        if not term.ndim:
            tex = _number(number(x, digits))
            return tex, SUM if tex.startswith("-") or "times" in tex else ATOM
        rows = r" \cr ".join(" & ".join(map(_number, row)) for row in cells(x, digits))
        return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}", ATOM

    def name(self, label: str) -> str:
        """w12 and w_12 get a subscript, unless the graph has both."""
        found = re.fullmatch(r"([^\W\d_]+)(_?)([0-9]*)", label)
        if not found or found[2] and (not found[3] or found[1] + found[3] in self.labels):
            return _text(label)
        stem = found[1] if re.fullmatch("[A-Za-z]", found[1]) else _text(found[1])
        return f"{stem}_{{{found[3]}}}" if found[3] else stem
