//! Runs a whole program in the interpreter that macros and constants use.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Output};

use flan_abi::DefPath;
use flan_analysis::lower::{Release, Start};
use flan_analysis::{Database, File, program};
use flan_codegen::Program;
use flan_live::disk::Disk;
use flan_mir::interpreter::{Fault, Host, Machine, Memory};
use flan_mir::{Data, Symbol, Unit, UnitKey};

/// An operating system with two streams and `exit`.
struct System<'p> {
    program: &'p Program,
    streams: [Vec<u8>; 2],
    status: Option<u64>,
}

fn c_string(memory: &Memory, start: u64) -> Result<&[u8], Fault> {
    let length = (start..).position(|at| memory.bytes(at, 1).map_or(true, |byte| byte[0] == 0));
    memory.bytes(start, length.unwrap())
}

impl<'p> Host<'p> for System<'p> {
    fn unit(&mut self, key: &UnitKey) -> Result<&'p Unit, Fault> {
        Ok(self
            .program
            .units
            .iter()
            .find(|unit| unit.key == *key)
            .unwrap())
    }

    fn global(&mut self, key: &DefPath) -> Result<usize, Fault> {
        Ok(self.program.globals[key] as usize)
    }

    fn call(&mut self, name: &str, arguments: &[u64], memory: &mut Memory) -> Result<u64, Fault> {
        Ok(match (name, arguments) {
            ("fwrite", &[_, _, 0, _]) | ("fflush", _) => 0,
            ("fwrite", &[data, 1, count, stream]) => {
                self.streams[stream as usize - 1].extend(memory.bytes(data, count as usize)?);
                count
            }
            ("getrlimit" | "sigaltstack" | "sigaction" | "getcontext" | "__cxa_atexit", _) => 1,
            ("flockfile" | "funlockfile" | "fflush_unlocked", _) => 0,
            ("strlen", &[text]) => c_string(memory, text)?.len() as u64,
            ("strtod", &[text, 0]) => str::from_utf8(c_string(memory, text)?)
                .unwrap()
                .parse::<f64>()
                .unwrap()
                .to_bits(),
            ("getentropy", &[buffer, size]) => {
                fastrand::fill(memory.bytes_mut(buffer, size as usize)?);
                0
            }
            ("exit", &[status]) => {
                self.status = Some(status);
                return Err(Fault::Host);
            }
            _ => panic!("the interpreter has no `{name}`"),
        })
    }

    fn tick(&mut self) {}
}

pub fn run(path: &Path) -> Output {
    let db = Database::new(Disk);
    let root = File::at(&db, path);
    let start = Start::Main(program::main(&db, root).unwrap());
    let mut program =
        flan_live::build::release_program(&db, root, &start, Release::default()).unwrap();
    for symbol in program.units.iter_mut().flat_map(|unit| &mut unit.symbols) {
        if let Some(index) = ["stdout", "stderr"]
            .iter()
            .position(|&name| *symbol == Symbol::C(name.into()))
        {
            *symbol = Data::of((index as u64 + 1).to_le_bytes()).into();
        }
    }
    let mut system = System {
        program: &program,
        streams: Default::default(),
        status: None,
    };
    let mut machine = Machine::new(u64::MAX, 1 << 30).unwrap();
    let main = system.unit(&UnitKey::Main).unwrap();
    let outcome = machine.run(&mut system, main, &[1, 0]);
    let status = system
        .status
        .unwrap_or_else(|| outcome.unwrap_or_else(|fault| panic!("{path:?}: {fault:?}")));
    let [stdout, stderr] = system.streams;
    Output {
        status: ExitStatus::from_raw((status as i32 & 0xff) << 8),
        stdout,
        stderr,
    }
}
