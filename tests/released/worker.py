"""Plays sites or an analyst with released code, over stdin and stdout. See release.py."""

import json
import sys
import tempfile

import fedextend as fx
from tests.released import studies


def serve(folder):
    replies, sys.stdout = sys.stdout, sys.stderr
    federations = []

    def send(*message):
        print(json.dumps(message), file=replies, flush=True)

    def ask_back(site, message):
        send("ask", site, message.hex())
        return bytes.fromhex(json.loads(sys.stdin.readline())[0])

    for line in sys.stdin:
        match json.loads(line):
            case ["where"]:
                send("done", fx.__file__)
            case ["open", rules]:
                federations.append(studies.open_sites(tempfile.mkdtemp(dir=folder), rules))
                send("done", len(federations) - 1)
            case ["handle", number, site, message]:
                send("done", federations[number](site, bytes.fromhex(message)).hex())
            case ["analyse", run]:
                send("done", studies.analyse(run, ask_back))
            case unknown:
                raise ValueError(unknown)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        serve(scratch)
