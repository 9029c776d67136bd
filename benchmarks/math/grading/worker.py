"""The grader's child process: one JSON request a line in, one JSON reply a line out."""

import json
import logging
import signal
import sys
import warnings

from .compare import objection, same


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    logging.disable()
    warnings.simplefilter("ignore")
    sys.set_int_max_str_digits(0)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin:
        seconds, question, *texts = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        reply = same(*texts) if question == "same" else objection(*texts)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
