import subprocess
import sys

DRIVER = """
import sys
from paging import page, page_count

for call in sys.argv[1:]:
    try:
        print("result:", eval(call))
    except ValueError:
        print("result: ValueError")
"""
CASES = {
    "page_count(10, 5)": "2",
    "page_count(11, 5)": "3",
    "page_count(1, 5)": "1",
    "page_count(0, 5)": "1",
    "page_count(7, 1)": "7",
    "page([1, 2, 3, 4, 5], 1, 2)": "[1, 2]",
    "page([1, 2, 3, 4, 5], 3, 2)": "[5]",
    "page([1, 2, 3, 4], 3, 2)": "ValueError",
    "page([1, 2, 3, 4], 0, 2)": "ValueError",
    "page([1, 2, 3, 4], -1, 2)": "ValueError",
    "page([], 1, 3)": "[]",
    "page([], 2, 3)": "ValueError",
}
output = subprocess.check_output([sys.executable, "-c", DRIVER, *CASES], cwd="/app", text=True, timeout=10)
results = [line.removeprefix("result: ") for line in output.splitlines() if line.startswith("result: ")]
for (call, expected), result in zip(CASES.items(), results, strict=True):
    assert result == expected, f"{call} gave {result}"
