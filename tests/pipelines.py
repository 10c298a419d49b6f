"""Drives a fixed-rate unit in Amaranth's own simulator."""

from amaranth.sim import Simulator


def run_pipeline(unit, inputs, output, latency):
    """`inputs` holds a dict of port values for each cycle. Gives what `output` shows for each."""
    seen = []

    async def bench(ctx):
        for values in [*inputs, *[{}] * latency]:
            for name, value in values.items():
                ctx.set(getattr(unit, name), value)
            seen.append(ctx.get(output))
            await ctx.tick()

    simulator = Simulator(unit)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return seen[latency:]
