//! Refuses code that looks too costly to compile, for a host that has no compiler to run as a child.

use wasmparser::{
    FuncValidator, FunctionBody, Operator, Parser, ValidPayload, Validator, ValidatorResources,
    WasmFeatures,
};

use super::{ComponentError, footprint::Footprint};

/// The compiler unfolds every nested instantiation.
const MAX_INSTANCES: u64 = 10_000;
/// The limits on one function, which bound memory. Python's largest has a quarter of the operands,
/// and JavaScript's a thirtieth of the live values.
const MAX_OPERANDS: u64 = 2_000_000;
const MAX_LIVE: u64 = 20_000_000;
/// All functions together may have as much as one, and this much more for each byte of the file.
const OPERANDS_PER_BYTE: u64 = 4;
const LIVE_PER_BYTE: u64 = 100;

#[derive(Default)]
struct Work {
    /// Instructions, and the values that they take and give.
    operands: u64,
    /// The values that may be live at once, times the branches that they may be live across.
    live: u64,
}

pub fn check(component: &[u8], footprint: Footprint) -> Result<(), ComponentError> {
    let invalid = |error: wasmparser::Error| ComponentError::Invalid(error.message().to_owned());
    if footprint.instances > MAX_INSTANCES {
        return Err(ComponentError::LooksCostly("too many nested instances"));
    }
    let (mut validator, mut total) =
        (Validator::new_with_features(WasmFeatures::all()), Work::default());
    for payload in Parser::new(0).parse_all(component) {
        let payload = payload.and_then(|payload| validator.payload(&payload)).map_err(invalid)?;
        let ValidPayload::Func(function, body) = payload else { continue };
        let work = work_of(function.into_validator(Default::default()), &body).map_err(invalid)?;
        total = Work { operands: total.operands + work.operands, live: total.live + work.live };
        let size = component.len() as u64;
        if work.operands > MAX_OPERANDS || total.operands > MAX_OPERANDS + size * OPERANDS_PER_BYTE
        {
            return Err(ComponentError::LooksCostly("functions that are too long"));
        }
        if work.live > MAX_LIVE || total.live > MAX_LIVE + size * LIVE_PER_BYTE {
            return Err(ComponentError::LooksCostly("too many locals across too many branches"));
        }
    }
    Ok(())
}

fn work_of(
    mut function: FuncValidator<ValidatorResources>,
    body: &FunctionBody,
) -> wasmparser::Result<Work> {
    function.read_locals(&mut body.get_binary_reader())?;
    let (mut operands, mut branches, mut deepest) = (u64::from(function.len_locals()), 1, 0);
    for instruction in body.get_operators_reader()?.into_iter_with_offsets() {
        let (instruction, offset) = instruction?;
        let targets = match &instruction {
            Operator::BrTable { targets } => u64::from(targets.len()) + 1,
            Operator::If { .. }
            | Operator::Loop { .. }
            | Operator::Block { .. }
            | Operator::BrIf { .. } => 1,
            _ => 0,
        };
        let (taken, given) =
            instruction.operator_arity(&function.visitor(offset)).unwrap_or_default();
        operands += u64::from(1 + taken + given) * targets.max(1);
        branches += targets;
        if operands > MAX_OPERANDS {
            break;
        }
        function.op(offset, &instruction)?;
        deepest = deepest.max(function.operand_stack_height());
    }
    Ok(Work { operands, live: u64::from(function.len_locals() + deepest) * branches })
}
