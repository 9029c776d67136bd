#!/bin/bash
set -euo pipefail
printf '#!/bin/bash\necho backing up\n' > backup.sh
chmod 644 backup.sh
