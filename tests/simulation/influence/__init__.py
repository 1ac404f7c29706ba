"""Random programs in which a misled model meets untrusted text. docs/simulation.md describes them."""
