//! Internal to tfc: schedules, the loop IR and its emitters.
