"""A small writer of Apache Hudi tables of versions 6, 8 and 9, after the pages in docs/format."""

from .schemas import from_json
from .table import Table
from .writing import Conflict, Write

__all__ = ["Conflict", "Table", "Write", "from_json"]
