"""Editing of an XMP packet's keywords and regions, which preserves all its other content.

The regions follow the Metadata Working Group's Guidelines for Handling Image Metadata 2.0.
"""

from collections.abc import Iterator, Mapping
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from defusedxml import minidom

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "dipinto": "urn:dipinto:xmp/1.0/",
}
EMPTY_PACKET = (
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">'
    '<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>'
).encode()

Value = str | Mapping[str, "Value"]  # a simple value, or a structure by field name


class XmpPacket:
    """A parsed packet. Names have the prefixes of `NAMESPACES`, whichever the packet uses."""

    def __init__(self, content: bytes = EMPTY_PACKET) -> None:
        """Parse `content`, or raise `ValueError`."""
        try:
            self._document: Document = minidom.parseString(content.rstrip(b"\0"))
        except (ExpatError, LookupError) as error:
            raise ValueError(str(error)) from error
        roots = self._document.getElementsByTagNameNS(NAMESPACES["rdf"], "RDF")
        if not roots:
            raise ValueError("it has no rdf:RDF element")
        self._root = roots[0]

    def serialize_xml(self) -> bytes:
        """Return the packet as UTF-8."""
        return "\n".join(node.toxml() for node in self._document.childNodes).encode() + b"\n"

    def find_property(self, name: str) -> Element | None:
        """Return the top-level array or structure `name`, if the packet has it."""
        descriptions = _list_children(self._root, "rdf:Description")
        return next((node for d in descriptions for node in _list_children(d, name)), None)

    def get_or_create_property(self, name: str, value: Value = "") -> Element:
        """Return the top-level property `name`, which is added with `value` if it is absent."""
        if (existing := self.find_property(name)) is not None:
            return existing
        if not any(_list_children(self._root, "rdf:Description")):
            self.append_value(self._root, "rdf:Description", "").setAttribute("rdf:about", "")
        return self.append_value(next(_list_children(self._root, "rdf:Description")), name, value)

    def get_or_create_field(self, structure: Element, name: str) -> Element:
        """Return the array or structure that is the field `name` of `structure`."""
        return find_field(structure, name) or self.append_value(_get_fields(structure), name, "")

    def append_item(self, array: Element, value: Value) -> None:
        """Append `value` to the property `array`, which becomes a bag if it is no array yet."""
        if (container := _find_container(array)) is None:
            text = get_text(array)
            array.childNodes.clear()
            container = self.append_value(array, "rdf:Bag", "")
            if text:
                self.append_value(container, "rdf:li", text)
        self.append_value(container, "rdf:li", value)

    def append_value(self, parent: Element, name: str, value: Value) -> Element:
        """Append the element `name` with `value` to `parent`, and return it."""
        prefix = name.partition(":")[0]
        element = self._document.createElementNS(NAMESPACES[prefix], name)
        parent.appendChild(element)
        _declare_prefix(element, prefix)
        if isinstance(value, Mapping):
            _declare_prefix(element, "rdf")
            element.setAttribute("rdf:parseType", "Resource")
            for field_name, field_value in value.items():
                _declare_prefix(element, field_name.partition(":")[0])
                self.append_value(element, field_name, field_value)
        elif value:
            element.appendChild(self._document.createTextNode(value))
        return element


def list_items(array: Element | None) -> list[Element]:
    """Return the items of an array property. An absent property has none."""
    container = None if array is None else _find_container(array)
    return [] if container is None else list(_list_children(container, "rdf:li"))


def remove_item(item: Element) -> None:
    """Remove an item from its array."""
    if item.parentNode is not None:
        item.parentNode.removeChild(item)


def find_field(structure: Element | None, name: str) -> Element | None:
    """Return the field `name` of `structure`, if it is written as an element."""
    return None if structure is None else next(_list_children(_get_fields(structure), name), None)


def get_field_text(structure: Element | None, name: str) -> str:
    """Return a simple field, which may be an attribute or an element, or "" if it is absent."""
    if structure is None:
        return ""
    prefix, local_name = name.split(":")
    attribute = _get_fields(structure).getAttributeNS(NAMESPACES[prefix], local_name)
    return attribute or get_text(find_field(structure, name))


def get_text(element: Element | None) -> str:
    """Return the text directly inside `element`."""
    nodes = [] if element is None else element.childNodes
    return "".join(
        node.nodeValue or "" for node in nodes if node.nodeType != node.COMMENT_NODE
    ).strip()


def _list_children(parent: Element, name: str) -> Iterator[Element]:
    prefix, local_name = name.split(":")
    qualified_name = NAMESPACES[prefix], local_name
    for node in parent.childNodes:
        if isinstance(node, Element) and (node.namespaceURI, node.localName) == qualified_name:
            yield node


def _find_container(array: Element) -> Element | None:
    return next((n for name in ("rdf:Bag", "rdf:Seq") for n in _list_children(array, name)), None)


def _get_fields(structure: Element) -> Element:
    """Return the element that holds the fields: a nested rdf:Description, or `structure`."""
    return next(_list_children(structure, "rdf:Description"), structure)


def _declare_prefix(element: Element, prefix: str) -> None:
    attribute, scope = f"xmlns:{prefix}", element
    while not scope.hasAttribute(attribute) and isinstance(scope.parentNode, Element):
        scope = scope.parentNode
    if scope.getAttribute(attribute) != NAMESPACES[prefix]:
        element.setAttribute(attribute, NAMESPACES[prefix])
