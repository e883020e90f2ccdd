import { newChat } from "./actions";

export default function Home(): Promise<never> {
  return newChat();
}
