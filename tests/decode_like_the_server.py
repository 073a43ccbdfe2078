"""Send many files to a SavedModel that only decodes, under the pinned server's TensorFlow.

    python decode_like_the_server.py FOLDER

FOLDER holds the model and files.json, a list of files in hexadecimal. A line is printed for each: a checksum of its
pixels, or `refused`. So if the process ends early, the number of lines says which file ended it.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np

Model = runpy.run_path(str(Path(__file__).with_name("load_like_the_server.py")))["Model"]

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    model = Model(folder)
    for file in json.loads((folder / "files.json").read_bytes()):
        try:
            reply = model.call("serving_default", {"images": np.array([bytes.fromhex(file)], object)})
        except SystemExit:
            print("refused", flush=True)
        else:
            print(reply["checksum"], flush=True)
