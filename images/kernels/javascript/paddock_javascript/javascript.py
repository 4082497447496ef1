"""JavaScript cells, in one Node process."""

import os

from paddock_kernel.cell import Cell, CellError
from paddock_kernel.channel import Channel
from paddock_kernel.results import Results

from .errors import describe
from .node import Node


class JavaScript:
    problem: str | None = None
    _channel: Channel
    _node: Node

    def __init__(self) -> None:
        self._results = Results()
        self._exported: dict[str, str] = {}
        self._serial = 0  # unlike the execution count, it only ever rises

    def attach(self, channel: Channel) -> None:
        self._channel = self._results.channel = channel
        self._exported = dict(os.environ)
        self._node = Node()
        self._node.receive()  # it is ready

    def rehearse(self) -> None:
        pass

    def dropped_results(self) -> bool:
        return self._results.dropped_any

    def helper_peak_kb(self) -> int:
        return self._node.peak_kb()

    def idle(self) -> None:
        self._node.wait_for(self._channel.descriptor)

    def run(self, cell: Cell, number: int) -> CellError | None:
        self._serial += 1
        self._results.begin(cell, number)
        self._node.forget_peak()
        self._node.send(
            kind="cell",
            serial=self._serial,
            name=f"<cell {number}>",
            code=cell["code"],
            env=self._environment_changes(),
            input=f"/proc/{os.getpid()}/fd/0" if cell.get("has_input") else os.devnull,
            wantsJson=cell["chart_data"],
        )
        while True:
            try:
                report = self._node.receive()
                if report["kind"] == "result":
                    self._show(report)
                elif report["serial"] == self._serial:  # an interrupt can make it report twice
                    self._results.end()
                    return describe(report["error"]) if report["error"] else None
            except KeyboardInterrupt:
                self._node.send(kind="interrupt", serial=self._serial)

    def _show(self, report: dict[str, object]) -> None:
        bundle = report["bundle"]
        assert isinstance(bundle, dict)
        self._results.publish(bundle, main=bool(report["main"]))
        self._node.send(kind="shown", count=report["count"])

    def _environment_changes(self) -> dict[str, str | None]:
        """Only what the server has changed, so that a cell's own changes last."""
        before, self._exported = self._exported, dict(os.environ)
        gone = dict.fromkeys(before.keys() - self._exported.keys())
        return gone | dict(self._exported.items() - before.items())
