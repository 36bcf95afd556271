from concurrent.futures import ThreadPoolExecutor

from tinygrad_edu import nn
from tinygrad_edu.nn.listening import Listener


def test_a_listener_hears_the_calls_of_its_own_block_and_thread_in_order():
    model, heard = nn.Sequential(nn.Linear(1, 2)), []
    with Listener(heard.append, lambda module, y: heard.append(y.shape)):
        model([1.0])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(model, [1.0]).result()
    model([1.0])
    assert heard == [model, model[0], (2,), (2,)]
