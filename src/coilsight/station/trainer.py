"""Retraining in a process of its own at low priority, so that it takes neither the line's cores nor its GIL.

The order comes as JSON on standard input, where no one can read the database's password, and the answer goes out
as JSON.
"""

import json
import os
import sys


def main() -> None:
    order = json.load(sys.stdin)
    niceness = order.pop("niceness")
    if sys.platform != "win32":
        os.nice(niceness)
    from coilsight.errors import CoilsightError
    from coilsight.imaging.edge_detector import EdgeDetector
    from coilsight.workflows.retrain import retrain

    try:
        detector = EdgeDetector(order.pop("threshold", None))
        answer = {"state": "done", "model": retrain(**order, detector=detector, threads=1).model_id}
    except CoilsightError as error:
        answer = {"state": "failed", "error": str(error)}
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
