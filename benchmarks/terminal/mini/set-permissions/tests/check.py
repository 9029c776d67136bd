import stat
from pathlib import Path

script = Path("/app/backup.sh")
mode = stat.S_IMODE(script.stat().st_mode)
assert mode == 0o750, f"the mode is {mode:o}"
assert script.read_text() == "#!/bin/bash\necho backing up\n"
