from pathlib import Path

root = Path("/app/project")
found = {str(file.relative_to(root)): file.read_text() for file in root.rglob("*") if file.is_file()}
kept = ["readme.txt", "src/page.tmpl", "src/old/main.c", "tmp/keep.txt"]
assert found == {name: name + "\n" for name in kept}, sorted(found)
