"""python -m benchmarks.training_set gray|rgb FOLDER writes what the shipped files learn from."""

import sys

from skimage import data as bundled

from benchmarks.data import DATA, read, write_folder

# Left out, so that settings can be chosen on them.
HELD_OUT = ("kodim05", "kodim15", "kodim19")
IN_COLOUR, IN_GREY = ("astronaut", "chelsea", "coffee", "rocket"), ("brick", "camera")

if __name__ == "__main__":
    space, folder = sys.argv[1:]
    kodak = (path for path in (DATA / "kodak24").iterdir() if path.stem not in HELD_OUT)
    chosen = {path.stem: read(path) for path in kodak}
    chosen |= {name: getattr(bundled, name)() for name in IN_COLOUR + IN_GREY * (space == "gray")}
    write_folder(folder, (chosen[name] for name in sorted(chosen)))
