use std::fmt::Write;

use crate::text::is_unprintable;

/// The same JSON, with the characters escaped that JSON allows raw but a terminal acts on: DEL, C1
/// and those that reorder text.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            // Valid JSON holds these raw only between its values.
            '\r' | '\t' => safe.push(' '),
            '\n' => safe.push(c),
            c if is_unprintable(c) => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    write!(safe, "\\u{unit:04x}").expect("a String takes any text");
                }
            }
            c => safe.push(c),
        }
    }
    safe
}
