//! Carries out plans, and journals each step before it is taken.
