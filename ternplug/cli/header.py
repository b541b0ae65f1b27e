"""Finding the header below a title, a date of printing or other lines that are no rows."""

import re
from collections.abc import Sequence
from statistics import mode

_NUMBER = re.compile(r"\W*\d[\d.,' ]*\W*")


def count_title_rows(rows: Sequence[Sequence[str]]) -> int:
    """Return how many of a file's first rows lie above its header.

    The header is the first row with a name for each column that holds values. If that could as well
    be a row of values below a faulty header, nothing is passed over.
    """
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    first = next((at for at, own in enumerate(filled) if own), 0)
    for number in range(first, len(rows) - 1):
        # A column of row numbers may lack its name.
        # A later line may have too many fields, so the columns are those of the usual row.
        below = [row for row in rows[number + 1 :] if any(map(str.strip, row))]
        width = mode(map(len, below)) if below else 0
        needed = set().union(*filled[number + 1 :]).intersection(range(1, width))
        if len(filled[number]) > 1 or (number == first and needed <= filled[number]):
            if needed <= filled[number]:
                is_text = not any(_NUMBER.fullmatch(cell) for cell in rows[number])
                are_titles = max(map(len, filled[:number]), default=0) <= 1
                has_name = any(not _NUMBER.fullmatch(rows[number][at]) for at in filled[number])
                return number if number > first and (is_text or (are_titles and has_name)) else 0
            # A header that lacks only a name or two is not a title.
            if len(filled[number]) >= len(needed) > 1 and filled[number + 1]:
                return 0
    return 0
