//! A thread's floating-point modes: flush-to-zero, and the direction of rounding.
//!
//! A kernel may turn flush-to-zero on and leave it on. That would change the speed and the results
//! of the kernel that it is compared with, and of the reference.

/// The modes that one kernel runs under on one thread. It starts with those that Rust assumes.
#[derive(Clone, Copy, PartialEq)]
pub struct FloatModes(u64);

impl Default for FloatModes {
    fn default() -> Self {
        Self(register::DEFAULT)
    }
}

impl FloatModes {
    /// Runs `kernel` under these modes, keeps what it makes of them, and restores the thread's own.
    #[inline(always)]
    pub fn around<T>(&mut self, kernel: impl FnOnce() -> T) -> T {
        self.swap();
        let result = kernel();
        self.swap();
        result
    }

    /// Exchanges these modes with the thread's.
    #[inline(always)]
    pub fn swap(&mut self) {
        let present = register::read();
        if present != self.0 {
            register::write(std::mem::replace(&mut self.0, present));
        }
    }

    /// What to tell the user of a kernel that has changed them.
    pub fn caveat(self) -> Option<String> {
        (self != Self::default()).then(|| {
            "it changes the floating-point mode, such as flush-to-zero, and leaves it changed; no other kernel ran under that mode, but its callers would, so restore it before returning".to_owned()
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    /// MXCSR, without its six low bits, which only record exceptions.
    const CONTROL: u32 = 0xffc0;
    pub const DEFAULT: u64 = 0x1f80;

    #[inline(always)]
    pub fn read() -> u64 {
        let mut value = 0u32;
        // SAFETY: it writes four bytes to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut value, options(nostack, preserves_flags)) };
        u64::from(value & CONTROL)
    }

    #[inline(always)]
    pub fn write(modes: u64) {
        let value = modes as u32;
        // SAFETY: the value was read from the register. Only the kernel that chose these modes does
        // arithmetic under them.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0;

    #[inline(always)]
    pub fn read() -> u64 {
        let value;
        // SAFETY: reading FPCR has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) value, options(nostack, preserves_flags)) };
        value
    }

    #[inline(always)]
    pub fn write(modes: u64) {
        // SAFETY: the value was read from the register. Only the kernel that chose these modes does
        // arithmetic under them.
        unsafe { asm!("msr fpcr, {}", in(reg) modes, options(nostack, preserves_flags)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub const DEFAULT: u64 = 0;

    pub fn read() -> u64 {
        DEFAULT
    }

    pub fn write(_modes: u64) {}
}
