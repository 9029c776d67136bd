import os
import shutil
import subprocess
from pathlib import Path

SOURCES = {
    "main.c": '#include "units.h"\nint printf(const char *, ...);\ndouble root(double);\n'
    'int main(void) { printf("%.0f %s", root(49), UNIT); }\n',
    "geometry.c": '#include "units.h"\ndouble sqrt(double);\n'
    "double root(double x) { return SCALE * sqrt(x); }\n",
    "units.h": '#define SCALE 1\n#define UNIT "m"\n',
}
folder = Path("/tmp/check")


def run(*command):
    return subprocess.check_output(command, cwd=folder, text=True, timeout=15)


shutil.copy("/app/Makefile", folder)
for name, text in SOURCES.items():
    (folder / name).write_text(text)
run("make")
assert run("./distance") == "7 m"

# Dating everything back makes a rebuild visible even where the clock of the file system is coarse.
for file in folder.rglob("*"):
    os.utime(file, (10**9, 10**9))
run("make")
assert (folder / "distance").stat().st_mtime == 10**9, "the second make built the program again"

(folder / "units.h").write_text('#define SCALE 100\n#define UNIT "cm"\n')
run("make")
assert run("./distance") == "700 cm", "the change to units.h was missed"

run("make", "clean")
assert not [*folder.glob("distance"), *folder.rglob("*.o")], "make clean left files behind"
assert all((folder / name).exists() for name in SOURCES), "make clean removed a source file"
