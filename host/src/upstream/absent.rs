//! What stands in for a connection in a build without the MCP client.

use super::Target;
use crate::{
    tool::{Call, Definition, Failure, Output},
    web::Clients,
};

pub enum Connection {}

impl Connection {
    pub async fn open(_: &Target, _: &Clients) -> Result<Self, String> {
        Err("this program was built without Toolcrib's `upstream` feature".to_owned())
    }

    pub async fn tools(&self) -> Result<Vec<Definition>, String> {
        match *self {}
    }

    pub async fn call(&self, _: &str, _: Call<'_>, _: u64) -> Result<Output, Failure> {
        match *self {}
    }

    pub fn is_closed(&self) -> bool {
        match *self {}
    }

    pub async fn news(&self) -> Result<(), String> {
        match *self {}
    }

    pub async fn close(&self) {
        match *self {}
    }
}
