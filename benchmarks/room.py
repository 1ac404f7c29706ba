"""Where children wait. It is global, so that no contender has to carry it in a message."""

import asyncio


class Room:
    def open(self, count: int) -> None:
        self.count, self.cancelled = count, 0
        self.seats: list[asyncio.Future[None]] = []
        self.full, self.emptied = asyncio.Event(), asyncio.Event()

    async def wait(self, number: int) -> int:
        self.seats.append(seat := asyncio.get_running_loop().create_future())
        if len(self.seats) == self.count:
            self.full.set()
        try:
            await seat
        except asyncio.CancelledError:
            self.cancelled += 1
            if self.cancelled == self.count:
                self.emptied.set()
            raise
        return number + 1

    def release(self) -> None:
        for seat in self.seats:
            seat.set_result(None)


room = Room()
