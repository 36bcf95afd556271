"""Ctrl-C, pressed at each place in turn."""

import contextvars
import gc
import itertools
import sys


def interrupted_everywhere(make, work, stride=1, where=""):
    """Yield each `make()` after Ctrl-C stopped `work` on it: at the first call or line, the next...

    Only files whose path matches one of the words in `where` count, if it has any.
    """
    for place in itertools.count(0, stride):
        thing, places = make(), itertools.count()

        def trace(frame, event, arg, place=place, places=places):
            path = frame.f_code.co_filename
            if where and not any(word in path for word in where.split()):
                return None
            if event in ("call", "line") and next(places) == place:
                raise KeyboardInterrupt
            return trace

        context, tracer = contextvars.copy_context(), sys.gettrace()
        before, dropped, hook = dict(context), [], sys.unraisablehook
        try:
            # Python drops what is raised in a callback of its own, or as it closes a generator.
            sys.unraisablehook = dropped.append
            gc.disable()  # a collection runs weakref callbacks, whose lines would shift the count
            sys.settrace(trace)
            context.run(work, thing)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
            gc.enable()
            sys.unraisablehook = hook
        assert dict(context) == before  # which holds the recording mode and NumPy's error state
        if next(places) <= place:
            return
        if not dropped:
            yield thing
