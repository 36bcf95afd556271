"""Reading a picture back, as a viewer would."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
LABELS = ["<script>", "</script>", "a|b", '"', "\\", "Δ₁", "\\N", "&lt;", "<!--", "${x}", "$title"]


def parts(drawing, kind):
    """The nodes or edges of a drawing, by their class."""
    groups = ElementTree.fromstring(drawing.svg).iter(f"{SVG}g")
    return {g.get("class"): g for g in groups if g.get("class").startswith(kind)}


def texts(element):
    return [text.text for text in element.iter(f"{SVG}text")]


def boxes(drawing):
    """The other lines of each box, by the name in it."""
    return {name: rest for name, *rest in map(texts, parts(drawing, "node n").values())}
