"""What operators have said of each train, and what receivers have been told of it."""

from dataclasses import dataclass

from hubbub_console.store.database import Database


@dataclass(frozen=True, slots=True)
class TrainRecord:
    """The schema says what each column means."""

    id: str
    muted_at: float = 0
    muted_until: float = 0
    out_of_service_at: float | None = None
    has_left: bool = False
    told_state: str | None = None
    told_since_at: float = 0
    told_muted_until: float = 0


class _Records(dict[str, TrainRecord]):
    def __missing__(self, name: str) -> TrainRecord:
        return TrainRecord(name)


class TrainRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, TrainRecord]:
        """A train that has no row gives an empty record."""
        return _Records((row["id"], TrainRecord(*row)) for row in self._database.read("SELECT * FROM trains"))

    def count_muted_alarms(self, record: TrainRecord) -> int:
        """Of its present or its last mute."""
        if not record.muted_at:
            return 0
        query = "SELECT count(*) FROM alarms WHERE train = ? AND raised_at BETWEEN ? AND ? AND muted"
        return int(self._database.read(query, record.id, record.muted_at, record.muted_until)[0][0])

    def save(self, name: str, **columns: object) -> None:
        with self._database.transaction(is_news=True):
            self._database.write("INSERT OR IGNORE INTO trains (id) VALUES (?)", name)
            assignments = ", ".join(f"{column} = ?" for column in columns)
            self._database.write(f"UPDATE trains SET {assignments} WHERE id = ?", *columns.values(), name)
