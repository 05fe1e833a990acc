//! Which addresses a request may be sent to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The addresses that a granted name may resolve to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reach {
    /// Public internet addresses.
    Public,
    /// This machine's loopback addresses.
    Loopback,
    /// Any address.
    Anywhere,
}

/// IANA's special-purpose IPv4 ranges that are not globally reachable, plus multicast.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// IANA lists this address as public, but on every Azure VM it reaches Azure's platform services.
const AZURE_PLATFORM: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);

impl Reach {
    /// Whether a request may be sent to `address`.
    pub fn allows(self, address: IpAddr) -> bool {
        match (self, address.to_canonical()) {
            (Self::Anywhere, _) => true,
            (Self::Loopback, address) => address.is_loopback(),
            (Self::Public, IpAddr::V4(address)) => is_public_v4(address),
            (Self::Public, IpAddr::V6(address)) => is_public_v6(address),
        }
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_in = |&(start, bits): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(start)).leading_zeros() >= bits
    };
    address != AZURE_PLATFORM && !SPECIAL_V4.iter().any(is_in)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| {
        is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
    };
    match address.segments() {
        // NAT64 and 6to4 addresses route to the IPv4 address embedded in them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        // The ranges for IETF protocol assignments (including Teredo) and for documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [0x2000..0x4000, ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_classed_as_public_loopback_or_neither() {
        let check = |addresses: &str, expected| {
            for address in addresses.split_whitespace() {
                let allowed = [Reach::Public, Reach::Loopback]
                    .map(|reach| reach.allows(address.parse().unwrap()));
                assert_eq!(allowed, expected, "{address}");
            }
        };
        check(
            "1.1.1.1 9.255.255.255 11.0.0.0 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255",
            [true, false],
        );
        check(
            "2606:4700::1111 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::",
            [true, false],
        );
        check("127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1", [false, true]);
        check(
            "0.0.0.0 10.0.0.1 100.64.0.1 100.100.100.200 169.254.169.254 172.16.0.0 172.31.255.255",
            [false, false],
        );
        check(
            "192.168.1.1 192.0.0.192 198.19.0.1 224.0.0.1 255.255.255.255 168.63.129.16",
            [false, false],
        );
        check(
            ":: fe80::1 fc00::1 fd00:ec2::254 fec0::1 ff02::1 2001:db8::1 2001::1 ::127.0.0.1",
            [false, false],
        );
        check("::ffff:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::", [false, false]);
    }
}
