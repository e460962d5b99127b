"""A person with a plain HTTP client, who fills in forms as a browser without scripts would."""

import html
import re
from html.parser import HTMLParser

import httpx2


class _Fields(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.fields, self._area, self._select = {}, None, None
        self.feed(re.sub(r"\r\n?", "\n", page))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "input" and (
            given.get("type") not in ("checkbox", "radio") or "checked" in given
        ):
            self.fields[given["name"]] = given.get("value", "")
        elif tag == "textarea":
            self._area = given["name"]
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and "selected" in given:
            self.fields[self._select] = given["value"]

    def handle_data(self, data):
        if self._area:
            self.fields[self._area] = data.removeprefix("\n").replace("\n", "\r\n")
            self._area = None


class Visitor(httpx2.Client):
    def __init__(self, **options):
        super().__init__(trust_env=False, timeout=30, **options)

    def submit(self, page, fields=(), **more):
        """Posts the fields of a page, given as a path or a response, with some replaced."""
        page = self.get(page) if isinstance(page, str) else page
        return self.post(page.url, data=_Fields(page.text).fields | dict(fields) | more)

    def read(self, path):
        page = self.get(path)
        assert page.status_code == 200, page.text
        return words(page)


def words(page):
    """A page's text, without its markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.text)).split())


def filed(response):
    """The id of the change that a form led to."""
    assert response.status_code == 303, words(response)
    return response.headers["location"].removeprefix("/changes/")
