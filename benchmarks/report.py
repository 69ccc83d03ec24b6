"""Prints a benchmark's Markdown table a row at a time, and keeps track of missed targets."""


class Report:
    def __init__(self, *columns: str) -> None:
        self.missed = False
        self._print(*columns, "Target", "Result")
        self._print(*["---"] * (len(columns) + 2))

    def row(self, *cells: str, target: str = "", met: bool = True) -> None:
        self.missed |= bool(target) and not met
        self._print(*cells, target, target and ("met" if met else "MISSED"))

    def _print(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)
