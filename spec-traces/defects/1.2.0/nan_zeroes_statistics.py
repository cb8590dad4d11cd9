"""A column of doubles has a NaN. Its statistics get 0 for both bounds, and filters then skip the file."""

import math

from lab import Table, shows

table = Table()
table.write(("p", "a", 1, 3.5), ("p", "b", 1, math.nan), columns="part string, key string, ord long, val double")

right = [("p", "a", 1, 3.5)]
assert table.read({"hoodie.enable.data.skipping": "false"}, where="val = 3.5") == right
shows(table.read(where="val = 3.5"), right, wrong=[])
