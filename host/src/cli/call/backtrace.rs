//! Formats a guest's backtrace, with source lines from its DWARF debug information.
//!
//! wasmtime can do this too, but then every server would parse untrusted DWARF on every trap.

use std::{borrow::Cow, collections::HashMap, fmt::Write, fs, ops::Range};

use addr2line::{
    Context, Location,
    gimli::{Dwarf, EndianSlice, LittleEndian},
};
use wasmparser::{Parser, Payload};

use crate::tool::{Backtrace, Frame};

/// The debug information of one core module. Its addresses are relative to the code section.
struct Module<'a> {
    code: Range<usize>,
    context: Context<EndianSlice<'a, LittleEndian>>,
}

/// A function's name, and its `file:line` if known. Inlined functions get their own entries.
type SourceFrame = (String, Option<String>);

pub fn describe(backtrace: &Backtrace) -> String {
    let bytes = backtrace.component.as_ref().and_then(|path| fs::read(path).ok());
    let modules = modules(bytes.as_deref().unwrap_or_default());
    let lines: Vec<_> = backtrace.frames.iter().flat_map(|frame| lines(frame, &modules)).collect();
    let is_panic_frame = |(function, _): &SourceFrame| function.contains("panicking::");
    let start = lines.iter().rposition(is_panic_frame).map_or(0, |last| last + 1);

    let mut text = "innermost first".to_owned();
    for (function, place) in &lines[start..] {
        _ = write!(text, "\n{function}");
        _ = place.iter().try_for_each(|place| write!(text, "\n    at {place}"));
    }
    if lines.iter().all(|(_, place)| place.is_none()) {
        text += "\nFor source lines, build the plugin with `toolcrib build --debug`.";
    }
    text
}

fn lines(frame: &Frame, modules: &[Module]) -> Vec<SourceFrame> {
    let mut lines = frame.offset.and_then(|offset| look_up(offset, modules)).unwrap_or_default();
    // Prefer the symbol's name: it has the function's full path, which line tables leave out.
    let place = lines.pop().and_then(|(_, place)| place);
    lines.push((addr2line::demangle_auto(Cow::from(&frame.function), None).into_owned(), place));
    lines
}

fn look_up(offset: usize, modules: &[Module]) -> Option<Vec<SourceFrame>> {
    let module = modules.iter().find(|module| module.code.contains(&offset))?;
    let address = (offset - module.code.start) as u64;
    let mut frames = module.context.find_frames(address).skip_all_loads().ok()?;
    let lines = std::iter::from_fn(|| frames.next().ok()?).map(|frame| {
        let name = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
        let place = |Location { file, line, .. }| Some(format!("{}:{}", file?, line?));
        (name.unwrap_or_default(), frame.location.and_then(place))
    });
    Some(lines.collect())
}

fn modules(component: &[u8]) -> Vec<Module<'_>> {
    let (mut modules, mut code, mut sections) = (Vec::new(), 0..0, HashMap::new());
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        match payload {
            Payload::CodeSectionStart { unchecked_range: range, .. } => {
                code = range.start as usize..range.end as usize
            }
            Payload::CustomSection(section) => _ = sections.insert(section.name(), section.data()),
            Payload::End(_) => {
                let (code, sections) = (std::mem::take(&mut code), std::mem::take(&mut sections));
                let dwarf = Dwarf::load(|id| {
                    let bytes = sections.get(id.name()).copied().unwrap_or_default();
                    Ok(EndianSlice::new(bytes, LittleEndian))
                });
                let context = dwarf.and_then(Context::from_dwarf);
                modules.extend(context.map(|context| Module { code, context }));
            }
            _ => {}
        }
    }
    modules
}
