from pathlib import Path

found = {file.name: file.read_text() for file in Path("/app/photos").iterdir()}
assert found == {
    "2021-11-03_old_harbour_wall.jpg": "file 1\n",
    "2019-12-25_snow.jpg": "file 2\n",
    "2022-04-07_ana's_party.jpg": "file 3\n",
    "2023-02-01_route_66_half-way.jpg": "file 4\n",
    "2020-07-14_picnic.jpg": "file 5\n",
    "03-11-2021 Trip Notes.txt": "file 6\n",
}, sorted(found)
