//! Counts an instance's memories and tables against one limit.

use wasmtime::{ResourceLimiter, Result};

/// Each of these costs the host memory or address space that no guest limit counts.
const MAX_CORE_INSTANCES: usize = 1000;
const MAX_TABLES: usize = 100;
const MAX_MEMORIES: usize = 16;

pub struct MemoryMeter {
    limit: u64,
    used: u64,
    /// To the guest a refusal is a failed `memory.grow`, and what it does next looks like any crash.
    pub refused: bool,
    /// The same, since the guest last called the host.
    pub just_refused: bool,
}

impl MemoryMeter {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: 0, refused: false, just_refused: false }
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// Nothing is given back when wasmtime reports a failed growth: it also reports some that it
    /// never asked about, and a guest could use those to wind the count down.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> bool {
        let bytes = desired.saturating_sub(current).saturating_mul(unit) as u64;
        if bytes > self.limit - self.used {
            (self.refused, self.just_refused) = (true, true);
            return false;
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return false;
        }
        self.used += bytes;
        true
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        Ok(self.grow(current, desired, maximum, 1))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        Ok(self.grow(current, desired, maximum, size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memories_and_tables_share_the_limit() {
        let mut meter = MemoryMeter::new(1000);
        assert!(meter.memory_growing(0, 400, None).unwrap());
        assert!(meter.memory_growing(0, 400, None).unwrap());
        assert!(meter.table_growing(0, 200 / size_of::<usize>(), None).unwrap());
        assert!(!meter.refused);
        assert!(!meter.table_growing(0, 1, None).unwrap());
        assert_eq!((meter.used(), meter.refused), (1000, true));
    }
}
