//! A plugin in Rust, with no crates: one op that squares a float32 tensor.
//!
//! The structs repeat those of <ophost/plugin.h>. One that starts with `size` may stop after the
//! last field that the plugin uses, and the host takes the rest as zero.

use std::mem::size_of;
use std::os::raw::{c_char, c_void};

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_index: i32,
    rank: i32,
    dtype: i32,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Call {
    size: u64,
    api: *const c_void,
    inputs: *const *const Tensor,
    outputs: *const *const Tensor,
}

#[repr(C)]
struct Op {
    size: u64,
    signature: *const c_char,
    doc: *const c_char,
    compute: unsafe extern "C" fn(*mut Call) -> i32,
}

#[repr(C)]
pub struct Plugin {
    size: u64,
    domain: *const c_char,
    ops: *const Option<&'static Op>,
}

// The descriptors never change, so threads may share them.
unsafe impl Sync for Op {}
unsafe impl Sync for Plugin {}

// Pointers are used in place of slices, because an empty tensor's data may be null.
unsafe extern "C" fn square(call: *mut Call) -> i32 {
    let x = &**(*call).inputs;
    let y = &**(*call).outputs;
    let count: i64 = (0..x.rank as usize).map(|i| *x.shape.add(i)).product();
    for i in 0..count as usize {
        let value = *x.data.cast::<f32>().add(i);
        *y.data.cast::<f32>().add(i) = value * value;
    }
    0
}

static SQUARE: Op = Op {
    size: size_of::<Op>() as u64,
    signature: "Square(x: float32[*S]) -> (y: float32[*S])\0"
        .as_ptr()
        .cast(),
    doc: "Multiplies each element by itself.\0".as_ptr().cast(),
    compute: square,
};

static OPS: [Option<&Op>; 2] = [Some(&SQUARE), None];

static PLUGIN: Plugin = Plugin {
    size: size_of::<Plugin>() as u64,
    domain: "square\0".as_ptr().cast(),
    ops: OPS.as_ptr(),
};

#[no_mangle]
pub extern "C" fn oph_plugin_entry(_api: *const c_void) -> *const Plugin {
    &PLUGIN
}
