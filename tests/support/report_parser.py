"""Read an HTML report in tests."""

from html.parser import HTMLParser

SCRIPT = "<script>console.error('ran')</script>"


class ReportParser(HTMLParser):
    """Parse a report into its start tags and the text of each section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.sections, self._current_title = [], {}, ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.tags[-1:] == ["h2"] and data.strip():
            self._current_title = data.strip()
        text = f"{self.sections.get(self._current_title, '')} {' '.join(data.split())}"
        self.sections[self._current_title] = text.strip()

    @property
    def titles(self):
        return list(self.sections)[1:]
