/// The long flags of a command line. `--a-b=c`, `--a_b=c` and `--a-b c` are the same.
#[derive(Clone, Debug, Default)]
pub struct Flags(Vec<(String, String)>);

impl Flags {
    /// The kubelet takes no positional arguments, so a bare word is the value of the flag before.
    pub fn parse(arguments: &[String]) -> Self {
        let mut flags = Self::default();
        let mut arguments = arguments.iter().peekable();
        while let Some(argument) = arguments.next() {
            let Some(flag) = argument.strip_prefix("--") else { continue };
            let (name, value) = flag.split_once('=').unwrap_or_else(|| {
                let value = arguments.next_if(|next| !next.starts_with('-'));
                (flag, value.map_or("true", String::as_str))
            });
            flags.push(name, value);
        }
        flags
    }

    pub fn push(&mut self, name: &str, value: &str) {
        self.0.push((name.replace('_', "-"), value.to_owned()));
    }

    /// The last value given, unless that is empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).last().filter(|value| !value.is_empty())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }
}
