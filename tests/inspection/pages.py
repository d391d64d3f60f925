import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

BLANK = "data:image/svg+xml;base64," + base64.b64encode(b"<svg/>").decode()


class Page(HTMLParser):
    """The tags and text of a report, and the texts in each of its figures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.ids, self.links, self.figures = set(), set(), [], {}
        self.text, self.unfolded, self._is_folded = "", "", False
        self.feed(path.read_text(encoding="utf-8"))
        self.verdict = self.text.partition("pyro-dg report")[2].partition("Contents")[0]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        self.links += [attributes["href"]] if tag == "a" else []
        self._is_folded |= tag == "details" and "open" not in attributes
        if tag == "img":
            kind, content = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            drawing = ElementTree.fromstring(base64.b64decode(content))
            self.figures[attributes["alt"]] = {text.text for text in drawing.iterfind(".//{*}text")}

    def handle_endtag(self, tag):
        self._is_folded &= tag != "details"

    def handle_data(self, data):
        self.text += data
        self.unfolded += "" if self._is_folded else data
