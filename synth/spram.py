"""Single-port memories of any shape from the SPRAM blocks of the iCE40 UltraPlus."""

from math import ceil

from amaranth import Array, Cat, ClockSignal, Instance, Module, Signal

from polyplus.hdl.ram import SinglePortRam

ADDRESS_BITS = 14
DATA_BITS = 16
BLOCK_RAM_LIMIT = 4 * 4096  # A memory of up to this many bits is left to block RAM.


def grid(width: int, depth: int) -> tuple[int, int]:
    """How many blocks a memory takes side by side, and stacked. None at all if it is small."""
    if width * depth <= BLOCK_RAM_LIMIT:
        return 0, 0
    return ceil(width / DATA_BITS), ceil(depth / (1 << ADDRESS_BITS))


def implement(ram: SinglePortRam) -> Module | None:
    columns, rows = grid(ram.width, ram.depth)
    if not rows:
        return None
    m = Module()
    address, write_data = Signal(ADDRESS_BITS), Signal(columns * DATA_BITS)
    row, last_row = ram.address[ADDRESS_BITS:], Signal(range(rows), reset_less=True)
    outputs = [[Signal(DATA_BITS, name="output") for _ in range(columns)] for _ in range(rows)]
    m.d.comb += [address.eq(ram.address), write_data.eq(ram.write_data)]
    m.d.sync += last_row.eq(row)
    m.d.comb += ram.read_data.eq(Array(Cat(*words) for words in outputs)[last_row])
    for index, words in enumerate(outputs):
        for column, word in enumerate(words):
            m.submodules[f"block_{index}_{column}"] = Instance(
                "SB_SPRAM256KA",
                i_CLOCK=ClockSignal(),
                i_ADDRESS=address,
                i_DATAIN=write_data[column * DATA_BITS : (column + 1) * DATA_BITS],
                i_WREN=ram.write,
                i_MASKWREN=0b1111,
                i_CHIPSELECT=row == index,
                i_STANDBY=0,
                i_SLEEP=0,
                i_POWEROFF=1,  # Active low.
                o_DATAOUT=word,
            )
    return m
