"""Each check takes the evidence, and yields a sentence for each violation. None imports anything of the product."""
