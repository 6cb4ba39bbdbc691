"""Times in a manifest, as the spreadsheets of any country write them."""

import re
import unicodedata

from ser.errors import UserError

# "1,234" may be a thousand or a fraction; "1,5", "0,250" and "1.234,5" show the decimal mark.
AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
SPACE_IN_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3})")  # 1 234 or 1'234
MARK_IN_THOUSANDS = re.compile(r"^(\d{1,3})([.,])(\d{3})(?!\2)(?=[.,]\d+$)")  # 1.234,5 or 1,234.5
TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?\+?((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d\d?)?)\s*s?")


def decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """The mark that the file's times use, or None if they could be read either way."""
    telling = (cell for cell in cells if not AMBIGUOUS.fullmatch(cell))
    marks = {match[1] for cell in telling if (match := re.search(r"([.,])\d+$", cell))}
    if marks:
        return marks.pop() if len(marks) == 1 else None
    if any("," in cell for cell in cells):
        return "," if delimiter == ";" and not any("." in cell for cell in cells) else None
    return "."


def seconds(name: str, cell: str, mark: str | None) -> float:
    """Reads 83.5, 83,5 and 1:23.5."""
    text = SPACE_IN_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell))
    if AMBIGUOUS.fullmatch(text):
        if mark is None:
            raise UserError(
                f"{name} is '{cell}', which may be a fraction or thousands. Write times as 1234.5."
            )
        text = text if mark in text else re.sub("[.,]", "", text)
    text = MARK_IN_THOUSANDS.sub(r"\1\3", text).replace(",", ".")
    match = TIME.fullmatch(text)
    if match is None:
        raise UserError(f"{name} is '{cell}', but must be a time such as 83.5 (seconds) or 1:23.5.")
    hours, minutes, rest = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + rest
