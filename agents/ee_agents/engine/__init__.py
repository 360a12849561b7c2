"""The loops that run a policy's formula over arms and lanes. Policies contain none of their own."""
