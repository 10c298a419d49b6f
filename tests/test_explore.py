import pytest

from polyplus import boards, model_file, synthetic
from polyplus.compiler import compile_network
from polyplus.errors import DoesNotFit
from polyplus.explore import choose_engine, explore
from polyplus.network import Format, Operator, Shape
from polyplus.synth.area import estimate_area
from polyplus.synthetic import Spec

ICEBREAKER = boards.get("icebreaker")


@pytest.mark.parametrize("board", boards.BOARDS.values(), ids=boards.BOARDS)
@pytest.mark.parametrize("model", ["mnist", "cifar10"])
def test_the_default_engines_take_the_benchmark_models(model, board):
    assert choose_engine(model_file.load(model), board) == board.engine


def test_a_wider_model_gets_an_engine_that_it_fits():
    specs = [Spec(8, (3, 3), Operator.DOT, 8, output=Format(8, True)), Spec(4, None, output=None)]
    network = synthetic.network(Shape(3, 12, 12), specs, Format(8))
    engine = choose_engine(network, ICEBREAKER)
    assert (engine.act_bits, engine.stored_bits, engine.signed) == (8, 8, True)
    assert compile_network(network, engine).cycles > 0
    assert estimate_area(ICEBREAKER, engine).luts < ICEBREAKER.chip.luts


def test_a_model_too_large_for_a_board_is_pointed_to_one_that_it_fits():
    network = synthetic.network(Shape(8, 9, 9), [Spec(128), Spec(128), Spec(128)])
    with pytest.raises(DoesNotFit, match=r"layer1.*needs \d+, has 65536.*--board ulx3s-85f"):
        choose_engine(network, ICEBREAKER)


@pytest.mark.parametrize(
    "shape, specs, inputs",
    [
        (Shape(16, 16, 16), [Spec(16, groups=16)] * 2, Format(4)),
        (Shape(3, 1, 128), [Spec(8, (1, 5), weight_bits=4), Spec(4, None, output=None)], Format(4)),
        (Shape(28, 1, 28), [Spec(32, None, Operator.DOT, 8, output=None)], Format(8)),
    ],
)
def test_the_sized_engine_is_near_the_fastest_of_a_full_search(shape, specs, inputs):
    network = synthetic.network(shape, specs, inputs)
    program = compile_network(network, choose_engine(network, ICEBREAKER))
    assert program.cycles <= 1.05 * explore(network, ICEBREAKER)[-1].cycles


def test_a_sized_engine_takes_a_dense_layer_in_few_tiles():
    network = synthetic.network(
        Shape(28, 1, 28), [Spec(32, None, Operator.DOT, 8, output=None)], Format(8)
    )
    program = compile_network(network, choose_engine(network, ICEBREAKER))
    assert program.image.size < 2 * 8 * network.layers[0].weights.size
