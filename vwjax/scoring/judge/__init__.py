"""The rubric judge: the half of the verifier that a multimodal model decides."""
