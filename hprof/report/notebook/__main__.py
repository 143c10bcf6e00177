"""The process that answers the magics. It gets a dump's path, and the kernel's question on stdin."""

import json
import sys

from hprof.analysis.account.file_analysis import FileAnalysis
from hprof.analysis.notebook.holdings import account_of_kernel
from hprof.analysis.notebook.question import question_from
from hprof.dumpfile.read import read
from hprof.report.notebook.card import as_html, as_text
from hprof.report.notebook.kernel import card_of

if __name__ == "__main__":
    question = question_from(json.load(sys.stdin))
    card = card_of(account_of_kernel(FileAnalysis(read(sys.argv[1])), question))
    print("\n" + json.dumps({"text/plain": as_text(card), "text/html": as_html(card)}))
