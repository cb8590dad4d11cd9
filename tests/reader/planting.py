"""Files of bugs, each a patch to an example."""

import shutil
from typing import NamedTuple


class Bug(NamedTuple):
    name: str
    module: str
    likely_case: str
    old: str
    new: str

    def planted(self, example, copy):
        """Copies the example's folder, and patches the module of its package."""
        shutil.copytree(example, copy)
        [file] = copy.glob(f"hudi_*/{self.module}")
        source = file.read_text()
        assert source.count(self.old) == 1, "the patch no longer applies"
        file.write_text(source.replace(self.old, self.new))
        return copy


def bugs(file):
    for paragraph in file.read_text().split("\n\n")[1:]:
        name, place, *lines = paragraph.splitlines()
        old, new = ("\n".join(line[2:] for line in lines if line[0] == sign) for sign in "-+")
        yield Bug(name, *place.removeprefix("in ").split(", caught by "), old, new)
