"""The plugins' advice in words."""

from typing import NamedTuple

from hprof.analysis.account.process_account import ProcessAccount
from hprof.report.formatting import size


class ToldSaving(NamedTuple):
    """`title` is such as "61 MiB: the 1,200,000 strings in ITEMS[…].country have 4 values"."""

    title: str
    change: str
    path: tuple[str, ...]
    is_told: bool  # in the text too


def told_savings(account: ProcessAccount) -> list[ToldSaving]:
    return [
        ToldSaving(
            f"{size(each.bytes)}: {each.finding}" if each.bytes else each.sentence,
            each.change,
            each.path,
            each.is_told,
        )
        for each in account.savings
    ]
