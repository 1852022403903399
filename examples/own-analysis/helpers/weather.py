import csv
from datetime import datetime, timedelta
from pathlib import Path

HORIZON = timedelta(hours=3)


def changes(path, column):
    """Each origin with the change over the next three hours, where both ends were observed."""
    with Path(path).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row[column]]
    values = {datetime.fromisoformat(row["time"]): float(row[column]) for row in rows}
    return [(t, values[t + HORIZON] - now) for t, now in values.items() if t + HORIZON in values]
