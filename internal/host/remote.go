package host

func (p *Pool) newRemote(Target) transport { return localTransport{shell: "/nonexistent"} }
