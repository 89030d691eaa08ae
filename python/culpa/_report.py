"""A report, with the fields of its JSON form as attributes."""

import html
import json
from collections.abc import Iterator, Mapping
from typing import Any


class Record(Mapping[str, Any]):
    """A JSON object whose fields can be read as attributes or by key."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_fields"][name]
        except KeyError:
            raise AttributeError(f"there is no field {name!r}") from None

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return repr(self._fields)


class Report(Record):
    """What a hunt found. `str(report)` is what the command prints.

    It is true only for a pass, so that it can be asserted.
    """

    def __init__(self, as_json: str, as_text: str, as_page: str) -> None:
        super().__init__(dict(json.loads(as_json, object_hook=Record)))
        self._json = as_json
        self._text = as_text
        self._page = as_page

    def to_json(self) -> str:
        """The text of report.json."""
        return self._json

    def __bool__(self) -> bool:
        return bool(self.verdict == "pass")

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<culpa report: {self.summary}>"

    def _repr_html_(self) -> str:
        """What a notebook shows. The frame keeps the page's styles and scripts to itself."""
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 40em; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self._page)}"></iframe>'
