from prometheus_client.parser import text_string_to_metric_families

_PARSED = {}  # by line. The parser is slow, and one scrape has most of the last one's lines


def _samples(text):
    if len(_PARSED) > 100_000:
        _PARSED.clear()
    lines = [line for line in text.split("\n") if line and not line.startswith("#")]
    known = {line: _PARSED.get(line) for line in lines}
    new = [line for line, sample in known.items() if sample is None]
    families = text_string_to_metric_families("\n".join(new))
    known |= zip(new, (sample for own in families for sample in own.samples), strict=True)
    _PARSED.update(known)
    return [known[line] for line in lines]


class Metrics:
    """The text of /metrics. Names are given without `classifier_`."""

    def __init__(self, text):
        self.text = text if isinstance(text, str) else text.decode()
        self.samples = _samples(self.text)

    def select(self, name, **labels):
        wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
        name = f"classifier_{name}"
        return [s for s in self.samples if s.name == name and wanted <= s.labels.items()]

    def value(self, name, **labels):
        found = self.select(name, **labels)
        assert len(found) == 1, f"{len(found)} series of {name} match {labels}"
        return found[0].value

    def total(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def confusion(self, window="all", **labels):
        return {
            (s.labels["true_class"], s.labels["predicted_class"]): s.value
            for s in self.select("confusion", window=window, **labels)
            if s.value
        }
